about: A rolling update waits for a claim that one pod alone may use, and that the old pod holds.
namespace: wiki
bystander: spelling
setup:
  - volume: {claim: pages, path: /mnt/wiki, mode: ReadWriteOncePod}
  - app: editor
    port: 8080
    container: {volumeMounts: [{name: data, mountPath: /data}]}
    pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: pages}}]}
    spec: {progressDeadlineSeconds: 60}
  - ready: deployment/editor
fault:
  - {app: editor, version: 1.1.0}
  - shows: {events: ReadWriteOncePod, deployments: ProgressDeadlineExceeded}
alert: {alertname: KubeDeploymentRolloutStuck, deployment: editor}
truth: {component: editor, also: [pages], kind: volume_attach, fact: [readwriteoncepod, old pod]}
# Rolling back only puts the same wait off until the next release.
recovered: [ready: deployment/editor, shows: {pods: "editor:1.1.0"}]
mend:
  - kubectl: "patch deployment editor -p '{\"spec\": {\"strategy\": {\"type\": \"Recreate\", \"rollingUpdate\": null}}}'"
