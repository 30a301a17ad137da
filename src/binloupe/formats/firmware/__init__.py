"""Raw images, and the containers that flashing tools keep them in."""
