// Does nothing. The time at which it ends marks a place in the queue.

kernel void mark(void) {}
