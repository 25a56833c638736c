"""`domi label`: a page on this computer, on which people label the rows of a campaign."""
