"""What a subscriber to the site's topics knows."""

from collections import defaultdict

SPANS = ("minute", "hour", "day")


class Subscriber:
    def __init__(self, broker):
        self._broker, self._read = broker, 0
        self.by_seq = defaultdict(list)  # the different messages that came under each
        self.by_topic = defaultdict(list)  # without repeats
        self.fresh_starts = set()  # each topic, and how many of its messages had come
        self.refused = set()  # topics, whose messages come again only after a while
        self.listen()

    def listen(self):
        for topic, payload in self._broker.received[self._read :]:
            if payload:  # an empty one clears a retained topic
                self.hear(topic, payload)
        self._read = len(self._broker.received)
        self.refused |= self._broker.refusing

    def hear(self, topic, payload):
        if (seq := payload.get("seq")) is not None:
            if (topic, payload) in self.by_seq[seq]:
                return
            self.by_seq[seq].append((topic, payload))
        self.by_topic[topic].append(payload)

    def note_fresh_start(self):
        """Marks where the daemon was left with a backup, and no trace of what followed it."""
        self.fresh_starts |= {(topic, len(heard)) for topic, heard in self.by_topic.items()}

    def current(self, topic):
        """The retained message; None while the broker would not take a newer one."""
        if self._broker.problem or topic in self._broker.refusing:
            return None
        return self._broker.retained(topic)

    @property
    def totals(self):
        return self.by_topic["main/totals"][-1]

    def records(self, span, folder="records"):
        return self.by_topic[f"main/{folder}/{span}"]

    def events(self, *kinds):
        return [event for event in self.by_topic["events"] if event["kind"] in kinds]

    def raised(self, alarm):
        """Says of each of an alarm's messages whether it was raised."""
        return [message["state"] in ("warning", "alarm") for message in self.by_topic[alarm]]

    @property
    def uncounted_s(self):
        """By the span that tells most, since damage may have cost a record."""
        spans = (self.records(span) + self.records(span, "restored") for span in SPANS)
        return max(sum(record["uncounted_s"] for record in records) for records in spans)
