# An analysis for Argo Rollouts 1.8 or later. It asks Uptake once a minute. A pass promotes the canary,
# a failure aborts it, and an hour with no verdict pauses the rollout. It needs a read token in the
# secret `uptake`, and the canary's `service.version` in the argument `version`.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: uptake-release
spec:
  args:
    - name: version
    - name: url
      value: http://uptake:8080/api/v1/projects/default
    - name: token
      valueFrom:
        secretKeyRef:
          name: uptake
          key: token
  metrics:
    - name: verdict
      interval: 1m
      count: 60
      # This must be below `count`. Argo can otherwise call an analysis with no verdict successful.
      inconclusiveLimit: 59
      consecutiveSuccessLimit: 1
      failureLimit: 0
      successCondition: result == "pass"
      failureCondition: result == "fail"
      provider:
        web:
          # In a body, a version with a `+` needs no escaping.
          method: POST
          url: "{{args.url}}/compare"
          headers:
            - key: Authorization
              value: "Bearer {{args.token}}"
            - key: Content-Type
              value: application/json
          body: '{"candidate": "{{args.version}}"}'
          jsonPath: "{$.verdict}"
          timeoutSeconds: 30
