# Files one GitHub issue for each new cause of failed runs, however many runs it fails.
# For issues with no model's advice, replace budget_usd, inputs, prompt and checks by
# `function: cronwise.group_failures`, which costs nothing.
jobs:
  novel-failures:
    cron: "15 5 * * *"
    budget_usd: 0.50
    inputs:
      any_failure: {runs: 1d, statuses: failed, limit: 1, only_if_any: true}  # No failure, no call.
      groups: {function: cronwise.failure_groups}
    prompt: |
      Write one finding for each of these groups of failed runs. Copy its `fingerprint` exactly.
      Name the job and the cause in the title. In `detail`, quote the error and say what to check first.

      {{ inputs.groups }}
    checks:
      - {grounded: ids, id_pattern: '\b[0-9a-f]{12,20}\b'}  # A made-up fingerprint would be a second issue.
    findings:
      fingerprint: fingerprint
      limit: 5  # The rest wait for the next run.
    deliver:
      - github: acme/app  # The token is in CRONWISE_SECRET_GITHUB_TOKEN.
        api_url: https://api.github.com
        labels: cronwise
