def incidents(tocsin, alertname):
    found = tocsin.http.get("/v1/incidents", params={"label": f"alertname={alertname}"})
    return [tocsin.get(incident["id"]) for incident in found.raise_for_status().json()["items"]]
