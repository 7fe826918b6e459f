"""What each driver needs so that its work can be checked, committed, cancelled and cut off."""
