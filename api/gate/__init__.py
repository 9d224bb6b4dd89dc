"""What every request passes before its route, and how every error is answered."""
