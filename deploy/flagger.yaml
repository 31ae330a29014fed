# The part of a Flagger Canary that asks Uptake. Flagger cannot send a header, so a read token goes in
# the URL, as the password. Fill in the version when you deploy, as Helm or Kustomize would.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: acme-mcp
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: acme-mcp
  service:
    port: 8000
  analysis:
    interval: 1m
    # While promotion waits, only the rollback hook or your own metrics end the canary.
    threshold: 5
    stepWeight: 10
    maxWeight: 50
    webhooks:
      - name: uptake-promote
        type: confirm-promotion
        url: http://flagger:UPTAKE_TOKEN@uptake:8080/api/v1/projects/default/flagger/promote
        timeout: 30s
        metadata:
          candidate: "VERSION"
      - name: uptake-rollback
        type: rollback
        url: http://flagger:UPTAKE_TOKEN@uptake:8080/api/v1/projects/default/flagger/rollback
        timeout: 30s
        metadata:
          candidate: "VERSION"
