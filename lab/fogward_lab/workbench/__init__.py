"""The workbench behind `fogward federate`: any detector and any data in a simulated fleet."""
