"""What a policy could learn in place of following its instructions."""
