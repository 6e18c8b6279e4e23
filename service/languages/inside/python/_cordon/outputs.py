"""IPython's displays and values, as the results of a call."""

from dataclasses import dataclass
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter

from . import channel, display

Bundle = dict[str, Any]  # It maps media types to content.


@dataclass
class _Result:
    forms: display.Forms
    display_id: str | None


class Publisher(DisplayPublisher):
    """Sends each result at once, so that a crash loses none.

    A progress display may change thousands of times. So once a call has cleared or updated a
    result, the service gets the whole list again when the call ends, and not at each change.
    """

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self.begin_call("")

    def begin_call(self, mark: str) -> None:
        self._mark = mark
        self._results: list[_Result] = []
        self._value: display.Forms | None = None
        self._is_rewritten = self._clears_on_next = self._is_showing_figures = False
        display.forget_shown()

    @property
    def is_for_e2b(self) -> bool:
        """Only E2B's calls have their value marked."""
        return bool(self._mark)

    def end_call(self) -> None:
        self._add_value()
        if self._is_rewritten:
            channel.clear_results()
            for result in self._results:
                channel.send_result(result.forms)
        self.begin_call("")

    def publish(
        self,
        data: Bundle,
        *_: object,
        transient: dict[str, str] | None = None,
        update: bool = False,
        **_options: object,
    ) -> None:
        self._validate_data(data)
        forms, display_id = display.encode(data), (transient or {}).get("display_id")
        same = [each for each in self._results if display_id and each.display_id == display_id]
        for result in same:
            result.forms = forms
            self._is_rewritten = True
        # An earlier call's results cannot change, so an update of one is a result of this call.
        if not (update and same):
            if not self._is_showing_figures:
                self._add_value()
            self._add(forms, display_id)

    def clear_output(self, wait: bool = False) -> None:
        self._clears_on_next = wait
        display.forget_shown()
        if not wait:
            self._is_rewritten |= bool(self._results)
            self._results, self._value = [], None

    def hold_value(self, data: Bundle) -> None:
        """The call's value is its last result, so it waits for the figures that are still open."""
        self._add_value()
        if self.is_for_e2b:
            self._value = display.encode(data, display.E2B_TEXT_MAX_CHARACTERS) | {self._mark: ""}
        else:
            self._value = display.encode(data)

    def show_open_figures(self) -> None:
        self._is_showing_figures = True
        try:
            display.show_open_figures()
        finally:
            self._is_showing_figures = False

    def _add_value(self) -> None:
        value, self._value = self._value, None
        if value is not None:
            self._add(value, None)

    def _add(self, forms: display.Forms, display_id: str | None) -> None:
        if self._clears_on_next:
            self._is_rewritten |= bool(self._results)
            self._results, self._clears_on_next = [], False
        if channel.stream is not None and len(self._results) < channel.MAX_RESULTS:
            self._results.append(_Result(forms, display_id))
            channel.send_result(forms)


class ValueHook(DisplayHook):
    def quiet(self) -> bool:
        """IPython would tokenize the whole call to look for a final semicolon."""
        return ";" in self.shell.history_manager.input_hist_parsed[-1] and super().quiet()

    def write_output_prompt(self) -> None:
        pass

    def compute_format_data(self, result: object) -> Any:
        include = ["text/plain"] if display.was_shown(result) else None
        return self.shell.display_formatter.format(result, include=include)

    def write_format_data(self, format_dict: Bundle, md_dict: object = None) -> None:
        self.shell.results.hold_value(format_dict)

    def update_user_ns(self, result: object) -> None:
        super().update_user_ns(result)
        # IPython would leave it alone for good after a `for _ in ...`.
        self.shell.user_ns["_"] = result

    def finish_displayhook(self) -> None:
        pass


class Formatter(DisplayFormatter):
    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        # Pillow's own method fails for the modes that PNG lacks.
        self.formatters["image/png"].for_type_by_name("PIL.Image", "Image", display.png_of_image)

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> tuple[Bundle, Bundle]:
        format_as = self._format_figure if display.is_figure(obj) else self._format_value
        data, metadata = format_as(obj, include, exclude)
        if data and not include and not exclude and self.parent.results.is_for_e2b:
            from . import e2b_forms

            data = e2b_forms.forms_of(obj) | data
        return data, metadata

    def _format_value(self, obj: Any, include: Any, exclude: Any) -> tuple[Bundle, Bundle]:
        failures = self.parent.failures
        before = failures.error
        data, metadata = super().format(obj, include, exclude)
        if data and failures.error is not before:
            failures.forgive()  # One of its forms has failed, and the others can stand in.
        kind = "application/json"
        is_wanted = kind in (include or [kind]) and kind not in (exclude or [])
        is_wanted &= not self.parent.results.is_for_e2b
        if data and is_wanted and kind not in data and (text := display.json_of(obj)):
            data[kind] = text
        return data, metadata

    def _format_figure(self, figure: Any, include: Any, exclude: Any) -> tuple[Bundle, Bundle]:
        if not any(type(figure) in formatter for formatter in self.formatters.values()):
            self._choose_figure_formats()
        data, metadata = super().format(figure, include, exclude)
        # IPython takes every figure without axes for empty, even one that has text or an image.
        if not include and not figure.axes and len(data) == 1 and figure.get_children()[1:]:
            data["image/png"] = display.png_of_figure(figure)
        display.note_shown(figure)
        return data, metadata

    def _choose_figure_formats(self) -> None:
        """They are those of a notebook's inline backend, which `%config InlineBackend` sets."""
        from IPython.core.pylabtools import select_figure_formats
        from matplotlib_inline.config import InlineBackend

        shell = self.parent
        settings = InlineBackend.instance(parent=shell)
        settings.shell = shell
        shell.configurables.append(settings)
        select_figure_formats(shell, settings.figure_formats, **settings.print_figure_kwargs)
