"""What the commands share: flags, process set-up and exit statuses."""
