about: A program writes more scratch data than its emptyDir allows, and each new pod is evicted.
namespace: video
bystander: playlists
fault:
  - app: transcoder
    run: log INFO unpacking codecs; dd if=/dev/zero of=/scratch/codecs bs=1M count=3 2>/dev/null; idle
    container: {volumeMounts: [{name: scratch, mountPath: /scratch}]}
    pod: {volumes: [{name: scratch, emptyDir: {sizeLimit: 1Mi}}]}
  - shows: {pods: '"reason":"Evicted"'}
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: transcoder}
truth: {component: transcoder, kind: disk_full, fact: [emptydir]}
fill: {sizeLimit: 64Mi}
recovered: [ready: deployment/transcoder, shows: {pods: '"emptyDir":\{(\}|"sizeLimit":"(?![12]Mi))'}]
mend:
  - {app: transcoder, pod: {volumes: [{name: scratch, emptyDir: {sizeLimit: 64Mi}}]}}
