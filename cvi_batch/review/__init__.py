"""What a clinic works through in the morning: photos -> visits -> legs -> the worklist <- decisions."""
