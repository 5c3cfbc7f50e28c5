apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
maxPods: 250
runtimeRequestTimeout: 15m
serializeImagePulls: false
registryPullQPS: 0
containerLogMonitorInterval: 5m
# So that a crash loop that was mended from outside ends within the lab's patience.
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 80s}
# Each of these is work for the emulated core that no scenario needs.
nodeStatusUpdateFrequency: 20s
nodeLeaseDurationSeconds: 120
fileCheckFrequency: 10m
makeIPTablesUtilChains: false
# A watch must begin within a second, which a starved guest reports as a missing ConfigMap.
configMapAndSecretChangeDetectionStrategy: Get
