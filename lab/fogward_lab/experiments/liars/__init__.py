"""`fogward experiment liars`: what lying nodes cost the honest ones."""
