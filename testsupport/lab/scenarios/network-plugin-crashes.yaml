about: A release of the network plugin removes its configuration and crashes, so the node takes no pod.
namespace: network
bystander: flows
alone: true
setup:
  - app: cni-agent
    kind: DaemonSet
    run: cp /lab/10-bridge.conflist /cni/; log INFO wrote the network configuration; idle
    container: {volumeMounts: [{name: cni, mountPath: /cni}, {name: lab, mountPath: /lab/10-bridge.conflist}]}
    pod:
      hostNetwork: true
      tolerations: [operator: Exists]
      volumes:
        - {name: cni, hostPath: {path: /etc/cni/net.d}}
        - {name: lab, hostPath: {path: /etc/lab/10-bridge.conflist}}
  - ready: daemonset/cni-agent
fault:
  - app: cni-agent
    version: 2.0.0
    run: rm -f /cni/*; log INFO removed the old configuration; log FATAL kernel has no support for tcx programs; exit 1
  - shows: {nodes: cni plugin not initialized}
  - restarts: cni-agent
alert: {alertname: KubeNodeNotReady, node: worker-1}
truth: {component: cni-agent, fact: [tcx]}
recovered: [ready: daemonset/cni-agent, shows: {nodes: KubeletReady}]
mend: [{app: cni-agent, version: 2.0.1, run: cp /lab/10-bridge.conflist /cni/; idle}]
