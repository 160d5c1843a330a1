from django.urls import path

from consoleapp.overview import views

urlpatterns = [path("", views.overview, name="overview")]
