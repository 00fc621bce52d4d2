/* The system's limits on this process's memory and CPU time. Each is INFINITY if there is none. */
#ifndef BASE_LIMITS_H
#define BASE_LIMITS_H

/* The bytes available on this node, capped by the limit of this process's control group. */
double limit_on_node_memory(void);

/* The bytes that this process may still map under RLIMIT_AS. */
double limit_on_process_memory(void);

/* The CPU quota of this process's control group, in cores. */
double limit_on_cores(void);

#endif
