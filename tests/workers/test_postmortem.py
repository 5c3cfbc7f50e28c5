"""What a postmortem shows, and what it hides."""


def test_a_postmortem_names_its_people_though_it_masks_other_addresses(stack):
    stack.start({"tokens": [{"name": "ann@shop.example", "role": "admin", "secret": "a" * 32}]})
    stack.http.headers["Authorization"] = f"Bearer {'a' * 32}"
    one = stack.settled(stack.open("Mail to bo@mail.example bounces"))["id"]
    stack.post(f"/v1/incidents/{one}/feedback", correct=False, cause="joann@shop.example left")

    text = stack.http.get(f"/v1/incidents/{one}/postmortem").text.replace("\\", "")

    assert "\nann@shop.example marked the report wrong." in text
    assert text.count("@") == 1
