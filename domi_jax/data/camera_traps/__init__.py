"""COCO Camera Traps and Camtrap DP. The place is the domain."""
