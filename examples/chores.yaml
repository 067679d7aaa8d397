# The built-in chores. Those that delete, end or resume something only report what they would do,
# until you add `dry_run: false` to their params. Take the ones that you want.
jobs:
  # Run health
  sweep-processes:
    every: 1h
    function: cronwise.sweep_processes
  sweep-records:
    cron: "10 4 * * sun"
    function: cronwise.sweep_records
  group-failures:
    every: 1h
    function: cronwise.group_failures
    findings: {fingerprint: fingerprint}  # Each cause is delivered once.
  resume-crashed-runs:
    every: 30m
    function: cronwise.resume_crashed_runs

  # Checks. Five failures in a row would pause a job, so these raise that limit.
  site-is-up:
    every: 5m
    function: cronwise.check_endpoint
    params: {url: "https://example.com/healthz"}
    dead_letter: &keep-checking {after: 1000000}
    deliver: &tell-ops
      - {mail: ops@example.com, when: [failure, recovery]}
  backup-is-fresh:
    every: 1h
    function: cronwise.check_file_age
    params: {path: "/backups/*.gz", max_age: 26h}
    dead_letter: *keep-checking
    deliver: *tell-ops
  disk-has-room:
    every: 1h
    function: cronwise.check_disk_space
    params: {min_free: 100MB, min_free_percent: 1}
    dead_letter: *keep-checking
    deliver: *tell-ops

  # Housekeeping
  delete-old-backups:
    cron: "20 4 * * *"
    function: cronwise.delete_old_files
    params: {folder: /backups, pattern: "*.gz", older_than: 30d, keep: 7}
  delete-merged-branches:
    cron: "30 4 * * sun"
    function: cronwise.delete_merged_branches
    params: {repository: /srv/project, keep: ["release/*"]}
  tidy-database:
    cron: "40 4 * * *"
    function: cronwise.tidy_database
  roll-up:
    cron: "5 0 * * *"
    function: cronwise.roll_up

  # Memory
  prune-notes:
    cron: "0 3 * * sun"
    function: cronwise.prune_notes
  audit-notes:
    cron: "10 3 * * sun"
    function: cronwise.audit_notes
    findings: {fingerprint: title}
  embed-notes:
    cron: "20 3 * * sun"
    function: cronwise.embed_notes
    params: {model: "embedder:text-embedding-3-small", budget_usd: 0.05}
  merge-notes:
    cron: "50 3 * * sun"
    function: cronwise.merge_notes

providers:
  embedder:
    api: openai
    base_url: https://api.openai.com/v1
    key_secret: OPENAI  # Reads CRONWISE_SECRET_OPENAI.
    prices:
      text-embedding-3-small: {input: 0.02, output: 0}
