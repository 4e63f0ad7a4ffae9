# Made from rules.yaml, by `UPDATE_SNAPSHOTS=1 ./dev test the_prometheus_rule`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: drover
  namespace: drover-system
  labels: {app.kubernetes.io/name: drover-controller}
spec:
  # drover's Prometheus rules. docs/monitoring.md has a runbook for each alert.
  groups:
    - name: drover
      rules:
        # Only the leader reports on the cluster. These drop the replica's labels and, while no controller reports, keep
        # the last value for five minutes, so a change of leader neither resolves an alert nor restarts its timer.
        - record: node_group_state:drover_nodes:max
          expr: |
            max by (node_group_name, state) (
              drover_nodes or last_over_time(drover_nodes[5m]) unless on () drover_synced == 1
            )
        - record: node_group:d8_node_group_desired:max
          expr: |
            max by (node_group_name) (
              d8_node_group_desired or last_over_time(d8_node_group_desired[5m]) unless on () drover_synced == 1
            )
        - record: node_group:d8_node_group_up_to_date:max
          expr: |
            max by (node_group_name) (
              d8_node_group_up_to_date or last_over_time(d8_node_group_up_to_date[5m]) unless on () drover_synced == 1
            )
        - record: node_group:d8_node_group_nodes:max
          expr: |
            max by (node_group_name) (
              d8_node_group_nodes or last_over_time(d8_node_group_nodes[5m]) unless on () drover_synced == 1
            )
        - record: node_group:drover_unpatched_nodes:max
          expr: |
            max by (node_group_name) (
              drover_unpatched_nodes or last_over_time(drover_unpatched_nodes[5m]) unless on () drover_synced == 1
            )
        - record: node_group_condition:drover_node_group_condition:max
          expr: |
            max by (node_group_name, condition, reason) (
              drover_node_group_condition
              or last_over_time(drover_node_group_condition[5m]) unless on () drover_synced == 1
            )
        - record: node_group:drover_rollout_halted:max
          expr: |
            max by (node_group_name, node, reason) (
              drover_rollout_halted or last_over_time(drover_rollout_halted[5m]) unless on () drover_synced == 1
            )
        - record: node_group_problem:drover_node_problem_age_seconds:max
          expr: |
            max by (node_group_name, problem) (
              drover_node_problem_age_seconds
              or last_over_time(drover_node_problem_age_seconds[5m]) unless on () drover_synced == 1
            )
        - record: node_group_phase:drover_operation_phase_age_seconds:max
          expr: |
            max by (node_group_name, type, phase) (
              drover_operation_phase_age_seconds
              or last_over_time(drover_operation_phase_age_seconds[5m]) unless on () drover_synced == 1
            )
        - record: provider_condition:drover_provider_condition:max
          expr: |
            max by (provider, condition, reason) (
              drover_provider_condition or last_over_time(drover_provider_condition[5m]) unless on () drover_synced == 1
            )
        - record: cluster:drover_paused:max
          expr: max(drover_paused or last_over_time(drover_paused[5m]) unless on () drover_synced == 1)

        # Planned drains and reboots do not count as unavailable.
        - record: node_group:drover_nodes_unavailable:sum
          expr: sum by (node_group_name) (node_group_state:drover_nodes:max{state="NotReady"})
        - record: node_group:drover_nodes_unavailable:ratio
          expr: node_group:drover_nodes_unavailable:sum / (node_group:d8_node_group_nodes:max > 0)
        # A node that lacks both the revision and the round of patching counts twice.
        - record: node_group:drover_updates_due:sum
          expr: |
            node_group:d8_node_group_nodes:max - node_group:d8_node_group_up_to_date:max
            + node_group:drover_unpatched_nodes:max

        - alert: DroverNodesUnavailable
          expr: node_group:drover_nodes_unavailable:sum >= 3
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: '{{ $value }} nodes of NodeGroup {{ $labels.node_group_name }} are not Ready.'
            runbook: docs/monitoring.md#drovernodesunavailable
        - alert: DroverNodeShareUnavailable
          expr: node_group:drover_nodes_unavailable:ratio >= 0.33
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: '{{ $value | humanizePercentage }} of NodeGroup {{ $labels.node_group_name }} is not Ready.'
            runbook: docs/monitoring.md#drovernodeshareunavailable
        - alert: DroverNodeGroupShort
          # A group that is still gaining nodes is on its way.
          expr: |
            node_group:d8_node_group_desired:max - node_group:d8_node_group_nodes:max > 0
            unless node_group:d8_node_group_nodes:max > node_group:d8_node_group_nodes:max offset 5m
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: NodeGroup {{ $labels.node_group_name }} lacks {{ $value }} of the nodes that it should have.
            runbook: docs/monitoring.md#drovernodegroupshort
        - alert: DroverNodeGroupError
          # The reasons that are left out have alerts of their own.
          expr: |
            node_group_condition:drover_node_group_condition:max{
              condition="Error", reason!~"Halted|TooFewHosts|NodeUnreachable|AgentSilent"
            } == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: NodeGroup {{ $labels.node_group_name }} reports {{ $labels.reason }}.
            runbook: docs/monitoring.md#drovernodegrouperror
        - alert: DroverHostUnreachable
          expr: node_group_problem:drover_node_problem_age_seconds:max{problem="Unreachable"} > 5 * 60
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Hosts of NodeGroup {{ $labels.node_group_name }} do not answer.
            description: >-
              Among them:
              {{- range printf "max by (node, reason) (drover_node_problem_age_seconds{node_group_name=%q, problem=%q})"
              $labels.node_group_name $labels.problem | query | sortByLabel "node" }}
              {{ .Labels.node }} ({{ .Labels.reason }}){{ end }}
            runbook: docs/monitoring.md#droverhostunreachable
        - alert: DroverRepairFrozen
          expr: node_group_problem:drover_node_problem_age_seconds:max{problem="RepairFrozen"}
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Sick nodes of NodeGroup {{ $labels.node_group_name }} are not repaired, because of a freeze.
            runbook: docs/monitoring.md#droverrepairfrozen

        - alert: DroverUpdateStuck
          # resets() counts each fall, so every node that is updated restarts the timer.
          expr: |
            node_group:drover_updates_due:sum > 0 and resets(node_group:drover_updates_due:sum[5m]) == 0
            unless on (node_group_name) node_group:drover_rollout_halted:max
            unless on (node_group_name)
              node_group_condition:drover_node_group_condition:max{condition=~"WaitingForDisruptiveApproval|Observing"}
            unless on (node_group_name) node_group_phase:drover_operation_phase_age_seconds:max{phase="Soaking"}
            unless on () cluster:drover_paused:max == 1
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: NodeGroup {{ $labels.node_group_name }} is out of date, and no node has been updated for an hour.
            runbook: docs/monitoring.md#droverupdatestuck
        - alert: DroverRolloutHalted
          expr: node_group:drover_rollout_halted:max
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              The rollout of NodeGroup {{ $labels.node_group_name }} has stopped at node {{ $labels.node }},
              with {{ $labels.reason }}.
            runbook: docs/monitoring.md#droverrollouthalted
        - alert: DroverApprovalNeeded
          expr: |
            max by (node_group_name) (
              node_group_condition:drover_node_group_condition:max{
                condition="WaitingForDisruptiveApproval", reason="DisruptionRequired"
              }
            )
          for: 5m
          labels: {severity: info}
          annotations:
            summary: An update of NodeGroup {{ $labels.node_group_name }} disturbs pods, and waits for approval.
            runbook: docs/monitoring.md#droverapprovalneeded
        - alert: DroverDrainBlocked
          # By the age of one drain, since in a long rollout some eviction is always being refused for a moment.
          expr: node_group_problem:drover_node_problem_age_seconds:max{problem="DrainBlocked"} > 10 * 60
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Nodes of NodeGroup {{ $labels.node_group_name }} cannot be drained.
            description: >-
              Among them:
              {{- range printf "max by (node, reason) (drover_node_problem_age_seconds{node_group_name=%q, problem=%q})"
              $labels.node_group_name $labels.problem | query | sortByLabel "node" }}
              {{ .Labels.node }} ({{ .Labels.reason }}){{ end }}
            runbook: docs/monitoring.md#droverdrainblocked
        - alert: DroverOperationStuck
          # The phases that are left out last as long as someone has asked, or have alerts of their own.
          expr: |
            node_group_phase:drover_operation_phase_age_seconds:max{phase!~"Waiting|Draining|Drained|Soaking"} > 2 * 3600
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              An Operation of type {{ $labels.type }} in NodeGroup {{ $labels.node_group_name }} has been
              {{ $labels.phase }} for over two hours.
            runbook: docs/monitoring.md#droveroperationstuck

        - alert: DroverProviderFailing
          # The reason may change from one try to the next.
          expr: min by (provider) (provider_condition:drover_provider_condition:max{condition="Ready"}) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: CloudProvider {{ $labels.provider }} cannot be used.
            runbook: docs/monitoring.md#droverproviderfailing
        - alert: DroverPaused
          expr: cluster:drover_paused:max == 1
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: drover is paused, so no node is updated or repaired.
            runbook: docs/monitoring.md#droverpaused
        - alert: DroverNoLeader
          expr: max(drover_synced) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: drover's controllers run, but none leads and has read the cluster.
            runbook: docs/monitoring.md#drovernoleader
        - alert: DroverControllerAbsent
          expr: absent(drover_leader)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Prometheus reaches no drover controller.
            runbook: docs/monitoring.md#drovercontrollerabsent

    # These need node_exporter, and feed the dashboard only.
    - name: drover-node-resources
      rules:
        - record: node:drover_node_info:max
          expr: |
            topk by (node) (1, max by (node_group_name, node, address) (
              drover_node_info or last_over_time(drover_node_info[5m]) unless on () drover_synced == 1
            ))
        # An exporter is a node's if it reports the node's name as its host name, or else is scraped at its address.
        - record: instance:drover_node_info:max
          expr: |
            group by (instance, node_group_name, node) (
              node_uname_info * on (nodename) group_left (node_group_name, node)
              label_replace(node:drover_node_info:max, "nodename", "$1", "node", "(.+)")
            )
            or on (instance) group by (instance, node_group_name, node) (
              label_replace(node_uname_info, "address", "$1", "instance", "\\[?(.+?)\\]?:[0-9]+")
              * on (address) group_left (node_group_name, node)
              topk by (address) (1, node:drover_node_info:max{address!=""})
            )
        - record: node:drover_cpu_used:ratio
          expr: |
            1 - avg by (node_group_name, node) (
              rate(node_cpu_seconds_total{mode="idle"}[5m])
              * on (instance) group_left (node_group_name, node) instance:drover_node_info:max
            )
        - record: node:drover_memory_used:ratio
          expr: |
            max by (node_group_name, node) (
              (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)
              * on (instance) group_left (node_group_name, node) instance:drover_node_info:max
            )
        # Of its fullest local filesystem. Images that are mounted read-only are always full.
        - record: node:drover_disk_used:ratio
          expr: |
            max by (node_group_name, node) (
              (
                1 - node_filesystem_avail_bytes{fstype=~"ext[234]|xfs|btrfs|zfs|f2fs|overlay"}
                / (node_filesystem_size_bytes > 0) unless node_filesystem_readonly == 1
              )
              * on (instance) group_left (node_group_name, node) instance:drover_node_info:max
            )
