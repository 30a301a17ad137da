"""What a program is and does: triage, capabilities, data flow, comparing and transforms."""
