# For the Prometheus Operator. Both replicas are scraped, since either may lead.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: drover-controller
  namespace: drover-system
  labels: {app.kubernetes.io/name: drover-controller}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: drover-controller}
  endpoints:
    - port: metrics
      # The label `node` names the node that a series is about, and not the one that the controller runs on.
      honorLabels: true
