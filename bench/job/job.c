// The job that the benchmark runs under a lock. It sleeps for argv[1]
// microseconds, and prints when it started and ended, in nanoseconds.
//
// It is static C because a hand-over includes the next job's start-up, and the
// Go runtime's or a dynamic linker's would hide what is being measured.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long long now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

int main(int argc, char **argv) {
	long long start = now();
	if (argc != 2) return 64;
	usleep(atoi(argv[1]));
	return printf("%lld %lld\n", start, now()) < 0;
}
