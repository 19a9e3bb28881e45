"""The tap, which copies each step once at the env's boundary."""
