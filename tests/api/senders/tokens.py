INTAKE = "intake-0123456789"
TOKENS = [
    {"name": "sender", "secret": INTAKE, "role": "intake"},
    {"name": "root", "secret": "admin-0123456789", "role": "admin"},
]
ADMIN = {"Authorization": "Bearer admin-0123456789"}
