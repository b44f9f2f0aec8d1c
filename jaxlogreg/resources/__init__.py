"""What a fit runs on: threads, memory, the disk and other processes."""
