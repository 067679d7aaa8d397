"""The list of runs, its exports, and failures by cause."""

from datetime import timedelta

from django.db.models import Count, Max, Min
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone

from reports.admin import export
from reports.admin.history import BULKY, SEARCHED_RUNS, RunFilters
from reports.admin.listing import PER_PAGE, page_of
from reports.admin.pages import Pages, page, show
from reports.models import Run, Status

VIEW = "reports.view_run"
FORMATS = {"csv": (export.as_csv, "text/csv; charset=utf-8"), "json": (export.as_json, "application/json")}
GROUPED_FAILURES, GROUPED_DAYS = 10_000, 30


class History(Pages):
    def job_id_of(self, name: str) -> int | None:
        raise NotImplementedError

    @page("", VIEW)
    def changelist(self, request: HttpRequest) -> HttpResponse:
        filters = RunFilters(request, self.job_id_of)
        filters.offer_choices()
        found, searched_to = filters.page()
        # Not by key alone, or the database would walk all of history in search of the few that are open.
        open_now = page_of(filters.open_now().defer(*BULKY).order_by("status", "not_before"), 5)
        search = {"searched_to": searched_to, "searched_runs": f"{SEARCHED_RUNS:,}"}
        return show(request, "reports/runs.html", "Runs", filters=filters, page=found, open_now=open_now, **search)

    @page("export.<str:form>", VIEW)
    def export(self, request: HttpRequest, form: str) -> HttpResponse | StreamingHttpResponse:
        if form not in FORMATS:
            raise Http404
        filters = RunFilters(request, self.job_id_of)
        if filters.errors:
            return HttpResponse(filters.errors.as_text(), "text/plain; charset=utf-8", status=400)
        write, content_type = FORMATS[form]
        headers = {"Content-Disposition": f'attachment; filename="cronwise-runs.{form}"'}
        return StreamingHttpResponse(
            write(filters.searched(filters.listed()), filters.order), content_type, headers=headers
        )

    @page("failures/", VIEW)
    def failures(self, request: HttpRequest) -> HttpResponse:
        since = timezone.now() - timedelta(days=GROUPED_DAYS)
        recent = Run.objects.filter(status=Status.FAILED, finished_at__gte=since).order_by("-finished_at")
        groups = list(
            Run.objects.filter(pk__in=recent.values("pk")[:GROUPED_FAILURES])
            .values("fingerprint")
            .annotate(runs=Count("pk"), jobs=Count("job_id", distinct=True), example=Max("pk"))
            .annotate(first=Min("finished_at"), last=Max("finished_at"))
            .order_by("-last")[: PER_PAGE * 2]
        )
        examples = Run.objects.defer(*BULKY).in_bulk([group["example"] for group in groups])
        rows = [{**group, "run": examples.get(group["example"])} for group in groups]
        limits = {"days": GROUPED_DAYS, "most": f"{GROUPED_FAILURES:,}"}
        return show(request, "reports/failures.html", "Failures", groups=rows, **limits)
