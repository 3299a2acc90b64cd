"""What an explainer can say beyond advice."""
