<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="stage {{ gate.stage }} gate" tests="{{ gate.checks.len() }}" failures="{{ failures }}" errors="0">
    {%- for check in gate.checks %}
    <testcase classname="{{ gate.server.as_deref().unwrap_or("uptake") }}" name="{{ check.id }}">
      {%- if check.verdict >= fails_from %}
      <failure type="{{ check.verdict }}" message="{{ check.reason }}">{{ check.next.as_deref().unwrap_or("") }}</failure>
      {%- else if check.verdict != Verdict::Pass %}
      <skipped message="{{ check.verdict }}: {{ check.reason }}"/>
      {%- else %}
      <system-out>{{ check.reason }}</system-out>
      {%- endif %}
    </testcase>
    {%- endfor %}
  </testsuite>
</testsuites>
