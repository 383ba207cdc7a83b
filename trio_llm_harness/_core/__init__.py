"""The core: harness, fake model, gates, stubs, jobs, clock and stall watch."""
