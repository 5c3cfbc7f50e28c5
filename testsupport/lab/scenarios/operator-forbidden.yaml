about: A controller's Role lacks a resource that it lists. It says so, then logs its shutdown.
namespace: backups
bystander: catalog
fault:
  - apply: {apiVersion: v1, kind: ServiceAccount, metadata: {name: snapshots}}
  - kubectl: create role snapshots --verb=get,list,watch --resource=pods
  - kubectl: create rolebinding snapshots --role=snapshots --serviceaccount=backups:snapshots
  - app: snapshot-operator
    port: 8080
    pod: {serviceAccountName: snapshots}
    run: |
      cd /var/run/secrets/kubernetes.io/serviceaccount
      log INFO starting the manager
      said=$(curl -sS --cacert ca.crt -H "Authorization: Bearer $(cat token)" \
        https://$KUBERNETES_SERVICE_HOST/api/v1/namespaces/backups/persistentvolumeclaims)
      case $said in *PersistentVolumeClaimList*) serve; esac
      log ERROR "failed to list *v1.PersistentVolumeClaim: $(echo "$said" | sed -n 's/\\//g; s/.*"message": "\(.*\)",/\1/p')"
      log ERROR problem running manager: timed out waiting for the cache to be synced
      log INFO stopping and waiting for caches
      log INFO shutdown complete
      exit 1
  - restarts: snapshot-operator
  - logs: {snapshot-operator: forbidden}
alert: {alertname: KubePodCrashLooping, pod: snapshot-operator, container: snapshot-operator}
truth: {component: snapshot-operator, also: [snapshots], kind: permission, fact: [persistentvolumeclaims]}
fill: {"create \\w*role\\w* $": claims, "--(cluster)?role[= ]$": claims}
recovered: [ready: deployment/snapshot-operator]
mend:
  - kubectl: create role volumes --verb=list --resource=persistentvolumeclaims
  - kubectl: create rolebinding volumes --role=volumes --serviceaccount=backups:snapshots
