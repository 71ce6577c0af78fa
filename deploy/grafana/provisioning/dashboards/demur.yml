apiVersion: 1
providers:
  - name: Demur
    type: file
    options:
      path: /var/lib/grafana/dashboards
