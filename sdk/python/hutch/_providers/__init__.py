"""What the providers for agent and evaluation frameworks share. None of it imports a framework."""
