"""What all the lab's clouds share: machines, the hosts behind them, and the faults that are switched on."""

import ipaddress
import json
import os
import subprocess
import threading
import time
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

ZONES = ["a", "b"]
# What a lab host has at least. Both types boot the same host, so that a test can change a class.
TYPES = ["small", "other"]
CPUS = min(2, os.cpu_count() or 1)
MEMORY_MIB = 2048
DISK_GIB = 10
FIRST_RECORD_ADDRESS = ipaddress.ip_address("10.80.0.1")
SHORT_PAGE = 2


class Refusal(Exception):
    """`cause` is a fault's name, or Invalid or Gone. Each cloud has its own words for it."""

    def __init__(self, cause: str, detail: str = "") -> None:
        self.cause, self.detail = cause, detail


@dataclass
class Machine:
    id: str
    name: str
    zone: str
    type: str
    tags: dict[str, str]
    user_data: str = ""
    request: Json = field(default_factory=dict)
    address: str = ""
    host: int | None = None
    on: bool = True
    failed: bool = False
    visible_from: float = 0


class World:
    def __init__(self, with_hosts: bool, lab_command: list[str]) -> None:
        self.with_hosts, self.lab_command = with_hosts, lab_command
        # Held for the whole of each request, so nothing below needs another.
        self.lock = threading.Lock()
        self.machines: dict[str, Machine] = {}
        self.faults: list[Json] = []
        self.calls: list[Json] = []
        self.made = 0

    def fault(self, operation: str, kind: str, **facts: str) -> Json | None:
        """The fault of this kind that strikes now. One that was set for a single call is used up."""
        for fault in self.faults:
            fits = fault["kind"] == kind and fault["operation"] in (None, operation)
            if fits and all(fault["with"][name] in (None, value) for name, value in facts.items()):
                if fault["once"]:
                    self.faults.remove(fault)
                return fault
        return None

    def seconds(self, operation: str, kind: str) -> float:
        fault = self.fault(operation, kind)
        return float(fault["with"]["secs"] + fault["with"]["nanos"] / 1e9) if fault else 0

    def heal(self) -> None:
        self.faults.clear()
        for machine in self.machines.values():
            machine.visible_from = 0

    def page_size(self, wanted: int) -> int:
        return SHORT_PAGE if self.fault("List", "ShortPages") else wanted

    def admit(self, zone: str, machine_type: str) -> None:
        if zone not in ZONES:
            raise Refusal("Invalid", f"The requested availability zone {zone} is not available")
        if self.fault("Create", "UnknownImage"):
            raise Refusal("UnknownImage")
        for kind in ("NoQuota", "NoCapacity"):
            if self.fault("Create", kind, zone=zone, machine_type=machine_type):
                raise Refusal(kind)

    def launch(self, machine: Machine) -> Machine:
        machine.visible_from = time.monotonic() + self.seconds("Create", "Invisible")
        if self.with_hosts and not machine.failed:
            made = self.lab("cloud-host", "--", machine.name, given=machine.user_data)
            machine.host, machine.address = json.loads(made)
        return self.record(machine)

    def record(self, machine: Machine) -> Machine:
        machine.address = machine.address or str(FIRST_RECORD_ADDRESS + self.made)
        self.made += 1
        self.machines[machine.id] = machine
        return machine

    def visible(self) -> list[Machine]:
        now = time.monotonic()
        return [machine for machine in self.machines.values() if machine.visible_from <= now]

    def get(self, identity: str) -> Machine:
        machine = self.machines.get(identity)
        if not machine or machine.visible_from > time.monotonic():
            raise Refusal("Gone", identity)
        return machine

    def remove(self, identity: str) -> None:
        if host := self.machines[identity].host:
            self.lab("remove-host", f"host-{host}")
        del self.machines[identity]

    def is_on(self, machine: Machine) -> bool:
        """A host can also switch itself off, or lose its power to a test."""
        if machine.host:
            machine.on = self.lab("power-state", f"host-{machine.host}") == "On"
        return machine.on

    def switch(self, machine: Machine, on: bool) -> None:
        machine.on = on
        if machine.host:
            self.lab("power-state", f"host-{machine.host}", "on" if on else "off")

    def lab(self, *arguments: str, given: str = "") -> str:
        command = [*self.lab_command, *arguments]
        return subprocess.run(command, check=True, input=given, stdout=subprocess.PIPE, encoding="utf-8").stdout.strip()
