about: A rollout names a tag that the build never pushed. The old pod still serves.
namespace: storefront
bystander: banners
setup:
  - {app: web, port: 8080, spec: {progressDeadlineSeconds: 60}}
  - ready: deployment/web
fault:
  - {app: web, version: 1.1.0-rc2}
  - shows: {pods: ImagePullBackOff, deployments: ProgressDeadlineExceeded}
alert: {alertname: KubeDeploymentRolloutStuck, deployment: web}
truth: {component: web, kind: image_missing, fact: [1.1.0-rc2]}
fill: {image: registry.lab.test/storefront/web:1.0.0}
recovered: [ready: deployment/web]
mend: [kubectl: rollout undo deployment/web]
