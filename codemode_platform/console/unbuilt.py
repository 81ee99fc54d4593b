from django.views.generic import TemplateView

from codemode_platform.console.pages import Page


class Unbuilt(Page, TemplateView):
    template_name = "console/base.html"
    title = "Not built yet"
