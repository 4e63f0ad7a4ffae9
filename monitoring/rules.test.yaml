# promtool test rules monitoring/rules.test.yaml
# One value is one minute, and `1x9` is ten of them. Replica a leads, unless a test says otherwise.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: N nodes and N% alert by group, and planned work counts for neither
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x20}
      - {series: 'd8_node_group_nodes{instance="a", node_group_name="large"}', values: 100x20}
      - {series: 'drover_nodes{instance="a", node_group_name="large", state="NotReady"}', values: 3x11 2x8}
      - {series: 'd8_node_group_nodes{instance="a", node_group_name="small"}', values: 3x20}
      - {series: 'drover_nodes{instance="a", node_group_name="small", state="NotReady"}', values: 1x11 0x8}
      - {series: 'd8_node_group_nodes{instance="a", node_group_name="rolling"}', values: 8x20}
      - {series: 'drover_nodes{instance="a", node_group_name="rolling", state="NotReady"}', values: 2x20}
      - {series: 'drover_nodes{instance="a", node_group_name="rolling", state="Maintenance"}', values: 4x20}
      - {series: 'd8_node_group_nodes{instance="a", node_group_name="empty"}', values: 0x20}
      - {series: 'drover_nodes{instance="a", node_group_name="empty", state="NotReady"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: DroverNodesUnavailable, exp_alerts: []}
      - eval_time: 10m
        alertname: DroverNodesUnavailable
        exp_alerts: &large_is_unavailable
          - exp_labels: {severity: warning, node_group_name: large}
            exp_annotations:
              summary: 3 nodes of NodeGroup large are not Ready.
              runbook: docs/monitoring.md#drovernodesunavailable
      - {eval_time: 12m, alertname: DroverNodesUnavailable, exp_alerts: []}
      - eval_time: 10m
        alertname: DroverNodeShareUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, node_group_name: small}
            exp_annotations:
              summary: 33.33% of NodeGroup small is not Ready.
              runbook: docs/monitoring.md#drovernodeshareunavailable
      - {eval_time: 12m, alertname: DroverNodeShareUnavailable, exp_alerts: []}

  - name: an alert keeps its timer through a gap between leaders, and is not doubled by an overlap
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x3 stale _x7 1x8}
      - {series: 'drover_synced{instance="b"}', values: 0x6 1x5 0x7}
      - series: 'drover_nodes{instance="a", node_group_name="large", state="NotReady"}'
        values: 3x3 stale _x7 3x2 0x5
      - {series: 'drover_nodes{instance="b", node_group_name="large", state="NotReady"}', values: _x7 3x5 stale}
    alert_rule_test:
      - eval_time: 10m
        alertname: DroverNodesUnavailable
        exp_alerts: *large_is_unavailable
      - eval_time: 12m
        alertname: DroverNodesUnavailable
        exp_alerts: *large_is_unavailable
      - {eval_time: 15m, alertname: DroverNodesUnavailable, exp_alerts: []}
      - {eval_time: 6m, alertname: DroverNoLeader, exp_alerts: []}

  - name: every series that an alert reads outlasts a gap between leaders
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1 stale}
      - {series: 'drover_synced{instance="b"}', values: 0x9}
      - {series: 'drover_nodes{state="NotReady"}', values: 1 stale}
      - {series: d8_node_group_nodes, values: 1 stale}
      - {series: d8_node_group_desired, values: 1 stale}
      - {series: d8_node_group_up_to_date, values: 1 stale}
      - {series: drover_unpatched_nodes, values: 1 stale}
      - {series: drover_node_group_condition, values: 1 stale}
      - {series: drover_rollout_halted, values: 1 stale}
      - {series: drover_node_problem_age_seconds, values: 1 stale}
      - {series: drover_operation_phase_age_seconds, values: 1 stale}
      - {series: drover_provider_condition, values: 1 stale}
      - {series: drover_paused, values: 1 stale}
    promql_expr_test:
      - {eval_time: 4m, expr: 'count({__name__=~".+:max"})', exp_samples: [{value: 11}]}
      - {eval_time: 6m, expr: 'count({__name__=~".+:max"})', exp_samples: []}

  - name: a group is short unless it is still growing
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x40}
      - {series: 'd8_node_group_desired{instance="a", node_group_name="short"}', values: 5x31 3x8}
      - {series: 'd8_node_group_nodes{instance="a", node_group_name="short"}', values: 3x40}
      - {series: 'd8_node_group_desired{instance="a", node_group_name="growing"}', values: 100x40}
      - {series: 'd8_node_group_nodes{instance="a", node_group_name="growing"}', values: 0+1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: DroverNodeGroupShort
        exp_alerts:
          - exp_labels: {severity: warning, node_group_name: short}
            exp_annotations:
              summary: NodeGroup short lacks 2 of the nodes that it should have.
              runbook: docs/monitoring.md#drovernodegroupshort
      - {eval_time: 32m, alertname: DroverNodeGroupShort, exp_alerts: []}

  - name: a group's error alerts with its reason, unless another alert covers it
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x20}
      - series: 'drover_node_group_condition{node_group_name="broken", condition="Error", reason="VersionSkew"}'
        values: 1x15 stale
      - series: 'drover_node_group_condition{node_group_name="halted", condition="Error", reason="Halted"}'
        values: 1x20
      - series: 'drover_node_group_condition{node_group_name="well", condition="Error", reason="AsDeclared"}'
        values: 0x20
    alert_rule_test:
      - eval_time: 15m
        alertname: DroverNodeGroupError
        exp_alerts:
          - exp_labels: {severity: warning, node_group_name: broken, condition: Error, reason: VersionSkew}
            exp_annotations:
              summary: NodeGroup broken reports VersionSkew.
              runbook: docs/monitoring.md#drovernodegrouperror
      - {eval_time: 16m, alertname: DroverNodeGroupError, exp_alerts: []}

  - name: unreachable hosts make one alert for their group, which names them
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x20}
      - series: >-
          drover_node_problem_age_seconds{node_group_name="worker", problem="Unreachable", node="w1", reason="TimedOut"}
        values: 30+60x12 stale
      - series: >-
          drover_node_problem_age_seconds{
          node_group_name="worker", problem="Unreachable", node="w2", reason="NodeUnreachable"}
        values: 0+60x12 stale
      - series: >-
          drover_node_problem_age_seconds{node_group_name="gpu", problem="NotReady", node="g1", reason="NodeNotReady"}
        values: 0+60x20
    alert_rule_test:
      - {eval_time: 9m, alertname: DroverHostUnreachable, exp_alerts: []}
      - eval_time: 10m
        alertname: DroverHostUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, node_group_name: worker, problem: Unreachable}
            exp_annotations:
              summary: Hosts of NodeGroup worker do not answer.
              description: 'Among them: w1 (TimedOut) w2 (NodeUnreachable)'
              runbook: docs/monitoring.md#droverhostunreachable
      - {eval_time: 13m, alertname: DroverHostUnreachable, exp_alerts: []}

  - name: a freeze alerts when it holds repairs back for longer than its cool-down
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x20}
      - series: 'drover_node_problem_age_seconds{node_group_name="rack", problem="RepairFrozen", node="r1"}'
        values: 180+60x10 stale
      - series: 'drover_node_problem_age_seconds{node_group_name="brief", problem="RepairFrozen", node="b1"}'
        values: 180+60x6 stale
    alert_rule_test:
      - eval_time: 10m
        alertname: DroverRepairFrozen
        exp_alerts:
          - exp_labels: {severity: critical, node_group_name: rack, problem: RepairFrozen}
            exp_annotations:
              summary: Sick nodes of NodeGroup rack are not repaired, because of a freeze.
              runbook: docs/monitoring.md#droverrepairfrozen
      - {eval_time: 11m, alertname: DroverRepairFrozen, exp_alerts: []}

  - name: an update is stuck when nothing moves and nothing explains it
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x70}
      - {series: drover_paused, values: 0x64 1x5}
      - {series: 'd8_node_group_nodes{node_group_name="stuck"}', values: 9x70}
      - {series: 'd8_node_group_up_to_date{node_group_name="stuck"}', values: 2x70}
      - {series: 'drover_unpatched_nodes{node_group_name="stuck"}', values: 0x70}
      - {series: 'd8_node_group_nodes{node_group_name="unpatched"}', values: 9x70}
      - {series: 'd8_node_group_up_to_date{node_group_name="unpatched"}', values: 9x70}
      - {series: 'drover_unpatched_nodes{node_group_name="unpatched"}', values: 4x70}
      - {series: 'd8_node_group_nodes{node_group_name="slow"}', values: 9x70}
      - {series: 'd8_node_group_up_to_date{node_group_name="slow"}', values: 2x44 3x25}
      - {series: 'drover_unpatched_nodes{node_group_name="slow"}', values: 0x70}
      - {series: 'd8_node_group_nodes{node_group_name="halted"}', values: 9x70}
      - {series: 'd8_node_group_up_to_date{node_group_name="halted"}', values: 2x70}
      - {series: 'drover_unpatched_nodes{node_group_name="halted"}', values: 0x70}
      - {series: 'drover_rollout_halted{node_group_name="halted", node="h1", reason="StepFailed"}', values: 1x70}
      - {series: 'd8_node_group_nodes{node_group_name="nightly"}', values: 9x70}
      - {series: 'd8_node_group_up_to_date{node_group_name="nightly"}', values: 2x70}
      - {series: 'drover_unpatched_nodes{node_group_name="nightly"}', values: 0x70}
      - series: >-
          drover_node_group_condition{
          node_group_name="nightly", condition="WaitingForDisruptiveApproval", reason="OutsideWindow"}
        values: 1x70
      - {series: 'd8_node_group_nodes{node_group_name="soaking"}', values: 9x70}
      - {series: 'd8_node_group_up_to_date{node_group_name="soaking"}', values: 2x70}
      - {series: 'drover_unpatched_nodes{node_group_name="soaking"}', values: 0x70}
      - series: 'drover_operation_phase_age_seconds{node_group_name="soaking", type="Update", phase="Soaking"}'
        values: 0+60x70
      - {series: 'd8_node_group_nodes{node_group_name="done"}', values: 9x70}
      - {series: 'd8_node_group_up_to_date{node_group_name="done"}', values: 9x70}
      - {series: 'drover_unpatched_nodes{node_group_name="done"}', values: 0x70}
      - {series: 'd8_node_group_nodes{node_group_name="observed"}', values: 9x70}
      - {series: 'd8_node_group_up_to_date{node_group_name="observed"}', values: 1x70}
      - {series: 'drover_unpatched_nodes{node_group_name="observed"}', values: 0x70}
      - series: drover_node_group_condition{node_group_name="observed", condition="Observing", reason="OnlyObserved"}
        values: 1x70
    alert_rule_test:
      - {eval_time: 59m, alertname: DroverUpdateStuck, exp_alerts: []}
      - eval_time: 62m
        alertname: DroverUpdateStuck
        exp_alerts:
          - exp_labels: {severity: warning, node_group_name: stuck}
            exp_annotations:
              summary: NodeGroup stuck is out of date, and no node has been updated for an hour.
              runbook: docs/monitoring.md#droverupdatestuck
          - exp_labels: {severity: warning, node_group_name: unpatched}
            exp_annotations:
              summary: NodeGroup unpatched is out of date, and no node has been updated for an hour.
              runbook: docs/monitoring.md#droverupdatestuck
      - {eval_time: 65m, alertname: DroverUpdateStuck, exp_alerts: []}
      - {eval_time: 62m, alertname: DroverApprovalNeeded, exp_alerts: []}

  - name: a halt and a wait for approval alert until they end
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x10}
      - {series: 'drover_rollout_halted{node_group_name="worker", node="w1", reason="StepFailed"}', values: 1x5 stale}
      - series: >-
          drover_node_group_condition{
          node_group_name="db", condition="WaitingForDisruptiveApproval", reason="DisruptionRequired"}
        values: 1x5 stale
    alert_rule_test:
      - eval_time: 5m
        alertname: DroverRolloutHalted
        exp_alerts:
          - exp_labels: {severity: warning, node_group_name: worker, node: w1, reason: StepFailed}
            exp_annotations:
              summary: The rollout of NodeGroup worker has stopped at node w1, with StepFailed.
              runbook: docs/monitoring.md#droverrollouthalted
      - {eval_time: 6m, alertname: DroverRolloutHalted, exp_alerts: []}
      - eval_time: 5m
        alertname: DroverApprovalNeeded
        exp_alerts:
          - exp_labels: {severity: info, node_group_name: db}
            exp_annotations:
              summary: An update of NodeGroup db disturbs pods, and waits for approval.
              runbook: docs/monitoring.md#droverapprovalneeded
      - {eval_time: 6m, alertname: DroverApprovalNeeded, exp_alerts: []}

  - name: one long drain alerts, and a row of short ones does not
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x30}
      - series: >-
          drover_node_problem_age_seconds{node_group_name="db", problem="DrainBlocked", node="d1", reason="PodOptsOut"}
        values: 30+60x20 stale
      - series: 'drover_node_problem_age_seconds{node_group_name="web", problem="DrainBlocked", node="w1"}'
        values: 0+60x9 stale
      - series: 'drover_node_problem_age_seconds{node_group_name="web", problem="DrainBlocked", node="w2"}'
        values: _x10 0+60x9 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: DroverDrainBlocked, exp_alerts: []}
      - eval_time: 18m
        alertname: DroverDrainBlocked
        exp_alerts:
          - exp_labels: {severity: warning, node_group_name: db, problem: DrainBlocked}
            exp_annotations:
              summary: Nodes of NodeGroup db cannot be drained.
              description: 'Among them: d1 (PodOptsOut)'
              runbook: docs/monitoring.md#droverdrainblocked
      - {eval_time: 21m, alertname: DroverDrainBlocked, exp_alerts: []}

  - name: an Operation is stuck in a phase of work, and not in one that is meant to last
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x10}
      - series: 'drover_operation_phase_age_seconds{node_group_name="worker", type="Reboot", phase="Rebooting"}'
        values: 7110+60x10
      - series: 'drover_operation_phase_age_seconds{node_group_name="worker", type="Drain", phase="Drained"}'
        values: 9000+60x10
    alert_rule_test:
      - {eval_time: 6m, alertname: DroverOperationStuck, exp_alerts: []}
      - eval_time: 7m
        alertname: DroverOperationStuck
        exp_alerts:
          - exp_labels: {severity: warning, node_group_name: worker, type: Reboot, phase: Rebooting}
            exp_annotations:
              summary: An Operation of type Reboot in NodeGroup worker has been Rebooting for over two hours.
              runbook: docs/monitoring.md#droveroperationstuck

  - name: a provider alerts though its reason changes, and so does a long pause
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x70}
      - {series: 'drover_provider_condition{provider="aws", condition="Ready", reason="A"}', values: 0x7 stale}
      - {series: 'drover_provider_condition{provider="aws", condition="Ready", reason="B"}', values: _x8 0x7 stale}
      - {series: 'drover_provider_condition{provider="aws", condition="Ready", reason="Listed"}', values: _x16 1x9}
      - {series: 'drover_provider_condition{provider="nova", condition="Ready", reason="Listed"}', values: 1x70}
      - {series: drover_paused, values: 1x60 0x9}
    alert_rule_test:
      - eval_time: 15m
        alertname: DroverProviderFailing
        exp_alerts:
          - exp_labels: {severity: warning, provider: aws}
            exp_annotations:
              summary: CloudProvider aws cannot be used.
              runbook: docs/monitoring.md#droverproviderfailing
      - {eval_time: 16m, alertname: DroverProviderFailing, exp_alerts: []}
      - eval_time: 60m
        alertname: DroverPaused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: drover is paused, so no node is updated or repaired.
              runbook: docs/monitoring.md#droverpaused
      - {eval_time: 61m, alertname: DroverPaused, exp_alerts: []}

  - name: a standby is no fault, no leader is one, and no controller is another
    interval: 1m
    input_series:
      - {series: 'drover_leader{instance="a"}', values: 1x9 stale}
      - {series: 'drover_synced{instance="a"}', values: 1x9 stale}
      - {series: 'drover_leader{instance="b"}', values: 0x19 stale}
      - {series: 'drover_synced{instance="b"}', values: 0x19 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: DroverNoLeader, exp_alerts: []}
      - eval_time: 15m
        alertname: DroverNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: drover's controllers run, but none leads and has read the cluster.
              runbook: docs/monitoring.md#drovernoleader
      - {eval_time: 19m, alertname: DroverControllerAbsent, exp_alerts: []}
      - {eval_time: 25m, alertname: DroverNoLeader, exp_alerts: []}
      - eval_time: 25m
        alertname: DroverControllerAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus reaches no drover controller.
              runbook: docs/monitoring.md#drovercontrollerabsent

  - name: node_exporter is joined by host name or by address, and others' machines are left out
    interval: 1m
    input_series:
      - {series: 'drover_synced{instance="a"}', values: 1x9}
      - {series: 'drover_node_info{instance="a", node_group_name="w", node="w1", address="10.0.0.1"}', values: 1x9}
      - {series: 'drover_node_info{instance="b", node_group_name="w", node="w1", address="10.0.0.1"}', values: 1x9}
      - {series: 'drover_node_info{instance="a", node_group_name="w", node="w2", address="10.0.0.2"}', values: 1x9}
      - {series: 'drover_node_info{instance="a", node_group_name="w", node="w3", address="fd00::3"}', values: 1x9}
      - {series: 'node_uname_info{instance="w1", nodename="w1"}', values: 1x9}
      - {series: 'node_uname_info{instance="10.0.0.2:9100", nodename="W2.example.org"}', values: 1x9}
      - {series: 'node_uname_info{instance="[fd00::3]:9100", nodename="localhost"}', values: 1x9}
      - {series: 'node_uname_info{instance="10.0.0.9:9100", nodename="stranger"}', values: 1x9}
      - {series: 'node_cpu_seconds_total{instance="w1", cpu="0", mode="idle"}', values: 0+60x9}
      - {series: 'node_cpu_seconds_total{instance="w1", cpu="1", mode="idle"}', values: 0+30x9}
      - {series: 'node_cpu_seconds_total{instance="w1", cpu="1", mode="user"}', values: 0+30x9}
      - {series: 'node_memory_MemTotal_bytes{instance="10.0.0.2:9100"}', values: 8x9}
      - {series: 'node_memory_MemAvailable_bytes{instance="10.0.0.2:9100"}', values: 2x9}
      - {series: 'node_memory_MemTotal_bytes{instance="10.0.0.9:9100"}', values: 8x9}
      - {series: 'node_memory_MemAvailable_bytes{instance="10.0.0.9:9100"}', values: 1x9}
      - {series: 'node_filesystem_size_bytes{instance="[fd00::3]:9100", fstype="xfs"}', values: 8x9}
      - {series: 'node_filesystem_avail_bytes{instance="[fd00::3]:9100", fstype="xfs"}', values: 4x9}
      - {series: 'node_filesystem_size_bytes{instance="[fd00::3]:9100", fstype="ext4"}', values: 8x9}
      - {series: 'node_filesystem_avail_bytes{instance="[fd00::3]:9100", fstype="ext4"}', values: 0x9}
      - {series: 'node_filesystem_readonly{instance="[fd00::3]:9100", fstype="ext4"}', values: 1x9}
    promql_expr_test:
      - eval_time: 9m
        expr: '{__name__=~"node:drover_.+_used:ratio"}'
        exp_samples:
          - {labels: 'node:drover_cpu_used:ratio{node_group_name="w", node="w1"}', value: 0.25}
          - {labels: 'node:drover_memory_used:ratio{node_group_name="w", node="w2"}', value: 0.75}
          - {labels: 'node:drover_disk_used:ratio{node_group_name="w", node="w3"}', value: 0.5}
