global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  # The rules expect a job whose name starts with "demur".
  - job_name: demur
    file_sd_configs:
      - files: [targets.yml]
