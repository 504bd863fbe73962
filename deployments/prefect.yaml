# prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
#
# Entrypoints are module paths, so a worker needs cachebench installed and no copy of this repository.
# Set CACHEBENCH_RESULTS first, to a folder or fsspec URL that every worker can reach,
# and CACHEBENCH_LOGS to where your agent's logs are.
name: cachebench
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

definitions:
  pool: &pool
    name: cachebench
  results: &results "{{ $CACHEBENCH_RESULTS }}"
  logs: &logs "{{ $CACHEBENCH_LOGS }}"

deployments:
  - name: nightly
    description: Audit the last day's logs, compare them with the last audit, and fail if a limit is passed.
    entrypoint: cachebench_flows.audit.audit
    work_pool: *pool
    schedules:
      - cron: "0 1 * * *"
        timezone: UTC
        active: false
    parameters:
      logs: *logs
      days: 1
      max_lost_pct: 20
      max_increase_pct: 50
      results: *results

  - name: nightly
    description: Replay the last day's conversations under a few strategies. Retry runs only the trials that failed.
    entrypoint: cachebench_flows.trace.trace
    work_pool: *pool
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
        active: false
    parameters:
      logs: *logs
      days: 1
      strategies: none,truncation,deep_truncation,digest
      results: *results

  - name: on-demand
    description: Rank compaction strategies. Retry runs only the seeds that failed.
    entrypoint: cachebench_flows.benchmark.benchmark
    work_pool: *pool
    parameters:
      provider: sim
      strategies: none,truncation,sliding_window,context_window,tool_summary_anchored,tool_and_user_summary_anchored
      repeats: 3
      context_window: 32000
      fills: [1.5]
      results: *results

  - name: nightly
    description: Measure the shipped strategy afresh each night, and fail if it no longer passes its check.
    entrypoint: cachebench_flows.benchmark.benchmark
    work_pool: *pool
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
        active: false
    parameters:
      provider: sim
      strategies: none,tool_and_user_summary_anchored
      repeats: 3
      context_window: 32000
      fills: [1.5]
      results: *results
      max_spend: 2.0
      check:
        strategy: tool_and_user_summary_anchored
        min_facts_pct: 90

  - name: on-demand
    description: Check maf-compaction's storage, media and result handling. Needs no credentials.
    entrypoint: cachebench_flows.capabilities.capabilities
    work_pool: *pool
