"""The star_matcher node: Image and CameraInfo in, StarEdges out."""

import time
from collections.abc import Callable, Collection, Generator
from concurrent.futures import Future
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from mvloma_msgs.msg import KeyframeRequest, Neighbors
from mvloma_msgs.srv import MatchStar
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from std_srvs.srv import SetBool, Trigger

from mvloma_ros.checks.findings import Finding, Level
from mvloma_ros.core.errors import Drop, FrameError, InputError, MissingInput
from mvloma_ros.core.limits import MAX_PENDING_REQUESTS, MAX_REQUEST_VIEWS
from mvloma_ros.core.process import give_way
from mvloma_ros.core.settings import TUNABLE, NodeSettings
from mvloma_ros.core.worker import LatestWorker
from mvloma_ros.io.messages.keyframe_requests import request_of
from mvloma_ros.io.recordings.recording import Entry
from mvloma_ros.ros.camera_input import CameraInput
from mvloma_ros.ros.diagnostics import ERROR, OK, WARN, Diagnostics
from mvloma_ros.ros.health import Health
from mvloma_ros.ros.matching import Matching, Outputs
from mvloma_ros.ros.parameters import Parameters
from mvloma_ros.ros.process import STEADY, explain
from mvloma_ros.ros.services import finished, refused


class StarMatcherNode(LifecycleNode):
    """Configuring loads the model, activating subscribes, and cleaning up frees the model."""

    def __init__(self) -> None:
        super().__init__("star_matcher", automatically_declare_parameters_from_overrides=True)
        self._given = Parameters(self, NodeSettings, self._changeable)
        self._health, self._outputs, self._diagnostics = Health(), Outputs(self), Diagnostics(self)
        self._worker = LatestWorker(self._on_frame_error)
        self._matching: Matching | None = None
        self._camera: CameraInput | None = None
        self._failure: Exception | None = None
        self._active = self._paused = False
        self._advised: set[str] = set()
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._change_state, service.callback)
        self.create_subscription(Neighbors, "mvloma/neighbors", self._on_neighbors, 1)
        self.create_subscription(KeyframeRequest, "mvloma/keyframe_request", self._on_tracker, 1)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self.create_service(SetBool, "~/pause", self._on_pause)
        self.create_service(
            MatchStar,
            "mvloma/match_star",
            self._on_request,
            callback_group=ReentrantCallbackGroup(),
        )
        self.create_timer(
            0.25, lambda: self._camera.follow() if self._camera else None, clock=STEADY
        )
        self.create_timer(1.0, self._report, clock=STEADY)
        if self._given.settings.autostart:
            self.trigger_configure()
            if self._failure:
                raise self._failure
            self.trigger_activate()

    def on_configure(self, _: LifecycleState) -> TransitionCallbackReturn:
        settings = self._given.settings

        def load() -> Generator[None, None, Matching]:
            yield
            return Matching(settings, self._outputs, self._health)

        try:
            camera = CameraInput(self, settings, self._health, self._on_entry)
            # On the worker, since each thread that runs torch keeps its own team of threads.
            self._matching = self._worker.start(load()).result()
        except Exception as error:
            self._failure = error
            return TransitionCallbackReturn.FAILURE
        self._camera, self._failure = camera, None
        matcher = self._matching.front_end.solver.matcher
        if matcher.runtime.gpu_problem:
            self.get_logger().warning(f"Running on the CPU: {matcher.runtime.gpu_problem}")
        self.get_logger().info(
            f"{settings.model} runs on {matcher.runtime}, with {matcher.threads} threads; "
            f"{camera.image_topic} in, {self._outputs.edges.topic_name} out"
        )
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, _: LifecycleState) -> TransitionCallbackReturn:
        assert self._camera is not None
        self._camera.open()
        self._active = True
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: LifecycleState) -> TransitionCallbackReturn:
        self._active = False
        if self._camera:
            self._camera.close()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        self._camera = self._matching = None
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_cleanup

    def _change_state(self, change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        """rclpy raises on a transition that the state does not allow, and would never answer."""
        try:
            return change(request, response)
        except RuntimeError:
            return response

    def _changeable(self) -> Collection[str]:
        return TUNABLE if self._matching else NodeSettings.model_fields

    def _on_entry(self, entry: Entry) -> None:
        if self._paused or not (self._active and self._matching):
            self._health.drop(Drop.PAUSED)
            return
        self._matching.front_end.monitor.heard(entry.stamp_ns)
        job = partial(self._matching.process, entry, self._given.settings, time.monotonic())
        self._health.drop(Drop.PASSED_OVER, times=self._worker.submit(job))

    def _on_neighbors(self, message: Any) -> None:
        if self._matching:
            self._matching.suggest(message)

    def _on_tracker(self, message: Any) -> None:
        if not (self._active and self._matching) or self._paused:
            return
        give_way()
        front_end, request = self._matching.front_end, request_of(message)
        before, front_end.request = front_end.request, request
        if not (before and before.since_ns == request.since_ns) and not self._worker.tasks:
            self._worker.start(self._matching.serve_tracker()).add_done_callback(self._on_served)

    def _on_served(self, work: "Future[None]") -> None:
        if error := work.exception():
            self.get_logger().error(f"No keyframe: {explain(error)}", throttle_duration_sec=5.0)

    def _on_frame_error(self, error: Exception) -> None:
        if isinstance(error, MissingInput) and self._camera and self._camera.starting:
            self._health.drop(Drop.STARTING)
            return
        cause = error.cause if isinstance(error, FrameError) else Drop.ERROR
        self._health.drop(cause, str(error) if isinstance(error, InputError) else repr(error))
        self.get_logger().error(f"Dropped a frame: {explain(error)}", throttle_duration_sec=5.0)

    def _on_reset(self, _: Any, response: Any) -> Any:
        if self._matching is None:
            return refused(response, "the node is not configured")
        self._matching.wants_reset = response.success = True
        response.message = "the next frame starts a new run"
        return response

    def _on_pause(self, request: Any, response: Any) -> Any:
        self._paused, response.success = request.data, True
        response.message = "paused" if self._paused else "running"
        return response

    async def _on_request(self, request: Any, response: Any) -> Any:
        if not (self._active and self._matching):
            return refused(response, "the node is not active")
        if (views := len(request.neighbors) + 1) > MAX_REQUEST_VIEWS:
            return refused(
                response, f"a request has at most {MAX_REQUEST_VIEWS} views, not {views}"
            )
        if len(self._worker.tasks) >= MAX_PENDING_REQUESTS:
            return refused(
                response, f"{MAX_PENDING_REQUESTS} requests are pending; try again later"
            )
        work = self._worker.start(self._matching.answer(request, response))
        return await finished(self, work, response)

    def _report(self) -> None:
        self._health.tick()
        silences = self._camera.silences() if self._camera and self._active else []
        problems = silences + self._health.problems()
        faults, advice = self._findings()
        problems += [fault.line for fault in faults]
        if self._failure:
            problems.append(f"cannot configure: {explain(self._failure)}")
        level = OK
        if problems:
            serious = silences or any(fault.level is Level.PROBLEM for fault in faults)
            level = WARN if self._health.recent()[0]["processed"] and not serious else ERROR
        state = "paused" if self._paused else "running"
        values = self._health.values() | {"model": self._given.settings.model}
        if self._matching:
            front_end = self._matching.front_end
            values |= {"device": front_end.solver.matcher.runtime, "run_id": front_end.run_id}
        values["advice"] = "; ".join(finding.line for finding in advice)
        values["ignored_parameters"] = "; ".join(self._given.unknown)
        message = "; ".join(problems) or (state if self._active else "not active")
        self._diagnostics.publish(
            level, message, values, self._camera.image_topic if self._camera else ""
        )

    def _findings(self) -> tuple[list[Finding], list[Finding]]:
        """The faults of the last few seconds, and standing advice, which is logged once."""
        if not (self._matching and self._camera):
            return [], []
        monitor, logger = self._matching.front_end.monitor, self.get_logger()
        # A slow camera or an old bag is often meant, so these are no warnings.
        timing = [f for f in (*monitor.timing(), self._camera.clock()) if f.level is not Level.OK]
        remarks = monitor.remarks()
        for finding in remarks + timing:
            if finding.subject not in self._advised:
                self._advised.add(finding.subject)
                if finding in remarks:
                    logger.warning(finding.line)
                else:
                    logger.info(finding.line)
        return monitor.faults(self._health.recent()[0], tolerated=0.5), remarks + timing

    def destroy_node(self) -> None:
        self._worker.stop()
        totals = self._health.totals()
        drops = "".join(f", {totals[c.value]} {c.value}" for c in Drop if totals[c.value])
        print(f"{totals['received']} images: {totals['keyframes']} keyframes{drops}", flush=True)
        super().destroy_node()


make_node = StarMatcherNode
