"""What a labelling campaign stores: its record, labels and sheets, and how to find a row again."""
