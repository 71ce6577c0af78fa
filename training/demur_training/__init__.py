"""Training with torch: networks, losses, the loop and export."""
