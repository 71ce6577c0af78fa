global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  # List every replica, never a load balancer: each has counters of its own. One address covers
  # all of a replica's workers. The rules expect a job whose name starts with "demur".
  - job_name: demur
    static_configs:
      - targets: ["127.0.0.1:8000"]
