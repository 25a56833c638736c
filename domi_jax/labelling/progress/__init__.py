"""How far a campaign has come: its scores, the advice, and the page that shows them."""
