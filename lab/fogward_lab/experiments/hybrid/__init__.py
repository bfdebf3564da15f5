"""`fogward experiment hybrid`: Deep Maxout and a DBN on UNSW-NB15 and CIC-DDoS2019."""
