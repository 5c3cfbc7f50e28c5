"""What can be done to an incident from outside its run."""
