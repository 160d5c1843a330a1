from django.urls import path

from consoleapp.destinations import api, delivery, views

urlpatterns = [
    path("destinations/<name>", views.destination, name="destination"),
    path("destinations/<name>/attempts", views.attempts, name="destination-attempts"),
    path("destinations/<name>/confirm-pause", views.confirm, {"action": "pause"}, name="confirm-pause"),
    path("destinations/<name>/pause", views.pause, name="pause"),
    path("destinations/<name>/resume", views.resume, name="resume"),
    path("destinations/<name>/retry-now", views.retry_now, name="retry-now"),
    path("destinations/<name>/test", views.send_test, name="send-test"),
    path("destinations/<name>/confirm-resend", views.confirm, {"action": "resend"}, name="confirm-resend"),
    path("destinations/<name>/resend", views.resend, name="resend"),
    path("deliveries/<int:pk>", delivery.delivery, name="delivery"),
    path("deliveries/<int:pk>/message", delivery.download, name="message"),
    path("deliveries/<int:pk>/resend", delivery.resend, name="resend-one"),
]
routers = [("/destinations", api.router), ("/deliveries", api.deliveries_router)]
