# The least that Prometheus needs to watch one opgated: prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: opgate
    static_configs:
      - targets: ["127.0.0.1:8000"]
