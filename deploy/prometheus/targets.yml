# List every replica, never a load balancer: each has counters of its own. One address covers all
# of a replica's workers.
- targets: ["127.0.0.1:8000"]
