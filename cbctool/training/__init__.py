"""From labelled data to a fitted head: data sets, the held-out split, the loop and calibration."""
