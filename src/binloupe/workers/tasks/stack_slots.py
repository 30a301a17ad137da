"""Finds which stack slots a function uses."""

from binloupe.model.stack import StackUse
from binloupe.workers.task import ProgramTask, Reporter


class StackSlotsTask(ProgramTask[list[StackUse]]):
    activity = "Following the stack pointer"
    preloads = ("binloupe.analysis.stack_slots", "iced_x86")

    function: int

    def run(self, report: Reporter) -> list[StackUse]:
        from binloupe.analysis.stack_slots import stack_uses

        program = self.program()
        function = program.function(self.function)
        return stack_uses(program, function) if function else []
